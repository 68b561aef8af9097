from extraction_pipeline.sources import Field
from extraction_pipeline.values import Locale


def read(kind, raw, language="", *, machine=False, **locale):
    return Field(type=kind).datatype.parse(
        raw, Locale(language=language, **locale), machine=machine
    )
