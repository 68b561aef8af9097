"""Run the command line for `python -m extraction_pipeline`."""

from extraction_pipeline.cli import main

if __name__ == "__main__":
    main(prog_name="extraction-pipeline")
