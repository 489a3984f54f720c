"""Gives a tiny model's folder another chat template, and the tokens that go with it."""

import json

from templates import TAGS, control_tokens
from tiny_models import BOS, SPECIAL_TOKENS


def give_template(folder, source, words=()):
    """The new tokens take the ids of the last merges. Returns the ids of all the tokens."""
    control = [token for token in control_tokens(source) if token not in SPECIAL_TOKENS]
    spellings = [*control, *(TAGS if "<think>" in source else []), *words]
    first = BOS - len(spellings)
    new_ids = {spelling: first + index for index, spelling in enumerate(spellings)}

    file = json.loads((folder / "tokenizer.json").read_text())
    model, added = file["model"], file["added_tokens"]
    kept = {token: index for token, index in model["vocab"].items() if not first <= index < BOS}
    model["vocab"] = kept | new_ids
    del model["merges"][first - 256 :]
    for spelling, index in new_ids.items():
        added.append(added[0] | {"id": index, "content": spelling, "special": spelling in control})
    (folder / "tokenizer.json").write_text(json.dumps(file))
    (folder / "chat_template.jinja").write_text(source)
    ends = ["<end_of_turn>", "<turn|>", "<|call|>" if "<|call|>" in source else "<|end|>"]
    config = {"eos_token_id": [new_ids[token] for token in ends if token in new_ids]}
    (folder / "generation_config.json").write_text(json.dumps(config))
    return model["vocab"]
