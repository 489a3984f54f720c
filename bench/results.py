"""The file in which measurements accumulate, so that a run can be stopped and taken up again."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench.engines import BenchError


class Results:
    """JSON values by section and key."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._sections: dict[str, Any] = json.loads(path.read_text()) if path.exists() else {}
        except ValueError as error:
            raise BenchError(f"{path} is not a file of results: {error}") from error

    def section(self, name: str) -> dict[str, Any]:
        return dict(self._sections.get(name, {}))

    def put(self, section: str, key: str, value: object) -> None:
        self._sections.setdefault(section, {})[key] = value
        self._path.parent.mkdir(parents=True, exist_ok=True)
        partial = self._path.with_suffix(".partial")
        partial.write_text(json.dumps(self._sections, indent=1))
        partial.replace(self._path)

    def once(self, section: str, key: str, measure: Callable[[], object]) -> Any:
        if key not in self.section(section):
            self.put(section, key, measure())
        return self.section(section)[key]
