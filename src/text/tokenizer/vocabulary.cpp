#include "text/tokenizer/vocabulary.h"

#include <string_view>

#include "base/error.h"

namespace idaten::text {

void Vocabulary::add_end_token(TokenId id) {
  if (!is_end(id)) {
    end_tokens.push_back(id);
  }
}

void Vocabulary::validate() const {
  if (kinds.size() != size()) {
    fail(ErrorCode::InvalidArgument, "the vocabulary has {} tokens but {} token kinds", size(),
         kinds.size());
  }
  const auto check = [&](std::optional<TokenId> id, std::string_view role) {
    if (id && !contains(*id)) {
      fail(ErrorCode::InvalidArgument, "{} has id {}, but the vocabulary has {} tokens", role, *id,
           size());
    }
  };
  check(unknown, "the unknown token");
  check(bos, "BOS");
  check(eos, "EOS");
  for (const TokenId id : end_tokens) {
    check(id, "an end token");
  }
  for (const AddedToken& token : added_tokens) {
    check(token.id, "an added token");
  }
  for (const Merge& merge : merges) {
    for (const TokenId id : {merge.left, merge.right, merge.result}) {
      check(id, "a token in a merge");
    }
  }
  if (alphabet == Alphabet::WordPiece && !unknown) {
    fail(ErrorCode::InvalidArgument, "the WordPiece vocabulary has no unknown token");
  }
  if ((add_bos && !bos) || (add_eos && !eos)) {
    fail(ErrorCode::InvalidArgument, "the vocabulary adds {} to a text but has no such token",
         add_bos && !bos ? "BOS" : "EOS");
  }
}

}  // namespace idaten::text
