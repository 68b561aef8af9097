# The location has no name of its own, so it has the one that `ui`, `run` and `dagster -m` use.
load_from:
  - python_module: extraction_pipeline.orchestration.definitions
