"""One-file HTML reports and their pictures. They know of arrays and rows, not of studies."""
