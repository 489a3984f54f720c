// Runs the command that the arguments name, and turns its failure into a line and a status.
#include <algorithm>
#include <array>
#include <new>

#include "base/error.h"
#include "grammar/grammar.h"
#include "job/binding.h"
#include "job/job.h"
#include "terminal.h"

namespace idaten::cli {
namespace {

constexpr int interrupted_status = 130;

void check_suits_ranks(Command command, const Options& options) {
  constexpr std::array<Command, 4> suited = {run, serve, perplexity, bench};
  if (std::ranges::count(suited, command) == 0 || names_graph(options)) {
    fail(ErrorCode::Unsupported,
         "under mpirun, the commands are run, serve, perplexity and bench, of a language "
         "model");
  }
}

int execute(int argc, char** argv) {
  auto [command, options, status] = parse_arguments(argc, argv);
  if (command == nullptr) {
    return status;
  }
  options.generation.sampling.validate();
  undo_default_binding();
  if (is_one_of_ranks()) {
    check_suits_ranks(command, options);
    run_as_rank(command, options);
  } else {
    command(options);
  }
  return 0;
}

}  // namespace
}  // namespace idaten::cli

int main(int argc, char** argv) {
  using namespace idaten;
  platform::on_misplacement(
      [](std::string_view line) { cli::print_note(formatted("warning: {}\n", line)); });
  try {
    return cli::execute(argc, argv);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::Cancelled) {
      return cli::interrupted_status;
    }
    cli::print_error(error.what());
  } catch (const std::bad_alloc&) {
    cli::print_error("out of memory");
  } catch (const std::exception& error) {
    cli::print_error(error.what());
  }
  return 1;
}
