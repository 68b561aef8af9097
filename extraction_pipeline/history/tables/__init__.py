"""Read and write the warehouse's tables and views, given an open connection."""
