"""Find what a page shows: its title, regions, labels, links and sums of money."""
