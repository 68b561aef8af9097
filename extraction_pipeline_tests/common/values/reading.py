from extraction_pipeline.common.values import Locale
from extraction_pipeline.sources import Field


def read(kind, raw, language="", *, machine=False, **locale):
    return Field(type=kind).datatype.parse(
        raw, Locale(language=language, **locale), machine=machine
    )
