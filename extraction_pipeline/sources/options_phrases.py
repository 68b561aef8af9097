"""Define the `phrases` block of a source file, which adds a site's own words to the lexicon."""

from typing import Annotated

from pydantic import AfterValidator, StringConstraints

from extraction_pipeline.common.lexicon import concepts
from extraction_pipeline.sources.yaml_file_validation_messages import suggestion


def _known(concept: str) -> str:
    if concept not in concepts():
        raise ValueError(f"is not a concept of the lexicon. {suggestion(concept, concepts())}")
    return concept


Concept = Annotated[str, AfterValidator(_known)]
Phrase = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=300)]
