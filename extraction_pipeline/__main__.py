from extraction_pipeline.cli import main

main(prog_name="extraction-pipeline")
