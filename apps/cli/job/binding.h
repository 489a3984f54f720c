// Unasked, Open MPI 4 keeps each of up to two ranks to one core, and each of more to one socket.
// That suits programs without threads.
#pragma once

namespace idaten::cli {

// Gives the process all the CPUs of the job on its host, unless somebody has chosen its binding.
// Call it before starting any thread.
void undo_default_binding();

}  // namespace idaten::cli
