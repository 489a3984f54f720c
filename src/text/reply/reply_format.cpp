#include "text/reply/reply_format.h"

#include "text/reply/call_syntax.h"

namespace idaten::text {

bool ReplyFormat::uses(std::string_view spelling) const {
  if (is_harmony()) {
    using namespace harmony;
    return spelling == start || spelling == channel || spelling == constrain ||
           spelling == message || spelling == end;
  }
  if (spelling == thoughts->open || spelling == thoughts->close) {
    return may_reason();
  }
  return calls != nullptr && calls->uses(spelling);
}

}  // namespace idaten::text
