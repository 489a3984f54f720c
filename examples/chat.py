"""A conversation in the terminal, with streamed answers. Ctrl-C stops an answer, and Ctrl-D ends.

python examples/chat.py hf:HuggingFaceTB/SmolLM2-360M-Instruct
"""

import argparse
import contextlib
import sys

import idaten


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a GGUF file, a Hugging Face folder, or hf:owner/name")
    llm = idaten.LLM(parser.parse_args().model)

    messages: list[dict[str, str]] = []
    print("> ", end="", file=sys.stderr, flush=True)
    for line in sys.stdin:
        messages.append({"role": "user", "content": line.rstrip("\r\n")})
        answer = ""
        # The prompt is the whole conversation, but only what is new is evaluated.
        with contextlib.suppress(KeyboardInterrupt):
            for piece in llm.stream(messages):
                print(piece, end="", flush=True)
                answer += piece
        messages.append({"role": "assistant", "content": answer})
        print(flush=True)
        print("> ", end="", file=sys.stderr, flush=True)


if __name__ == "__main__":
    try:
        main()
    except idaten.Error as error:
        sys.exit(f"error: {error}")
