from extraction_pipeline.sources import Field
from extraction_pipeline.values import Locale, parse_value


def read(kind, raw, language="", *, machine=False, **locale):
    return parse_value(Field(type=kind), raw, Locale(language=language, **locale), machine=machine)
