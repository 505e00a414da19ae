"""The log on standard error: a time and a line of text, or one JSON object a line."""

from __future__ import annotations

import json
import logging
import math
import sys
from datetime import datetime


class _Lines(logging.Handler):
    """Prints each log record. It looks standard error up each time, because a live display replaces it."""

    as_json = False

    def emit(self, record: logging.LogRecord) -> None:
        time, message = datetime.fromtimestamp(record.created).astimezone(), record.getMessage()
        if self.as_json:
            fields = {"time": time.isoformat(timespec="milliseconds"), "level": record.levelname.lower()}
            facts = getattr(record, "facts", {})
            known = {
                name: value for name, value in facts.items() if value is not None and math.isfinite(value)
            }
            print(json.dumps(fields | {"message": message} | known), file=sys.stderr)
        else:
            layout = "%H:%M:%S" if sys.stderr.isatty() else "%Y-%m-%d %H:%M:%S"
            print(time.strftime(layout), message, file=sys.stderr)


LINES = _Lines()


def begin() -> None:
    log = logging.getLogger("seedswarm")
    log.addHandler(LINES)
    log.setLevel(logging.INFO)


def fail(message: str) -> None:
    if not LINES.as_json:
        sys.exit(f"error: {message}")
    begin()
    logging.getLogger("seedswarm").error("%s", message)
    sys.exit(1)
