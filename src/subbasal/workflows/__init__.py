"""One module or package for each operation on a study. `subbasal.Study` calls them."""
