load_from:
  - python_module:
      module_name: extraction_pipeline.orchestration.definitions
      location_name: extraction_pipeline
