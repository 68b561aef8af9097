"""`${NAME}` in a source file stands for an environment variable."""

import os
import re

from extraction_pipeline.errors import SourceError

SECRET = re.compile(r"\$\{([A-Za-z_]\w*)\}")


def expand_secrets(text: str) -> str:
    """Call this at the moment of use, and store or log only the unexpanded text."""

    def look_up(match: re.Match[str]) -> str:
        if not (value := os.environ.get(match[1])):
            raise SourceError(f"The environment variable {match[1]} is not set. Export it first.")
        return value

    return SECRET.sub(look_up, text)
