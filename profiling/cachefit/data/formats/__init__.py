"""One reader for each file format. `cachefit.data.readers` chooses among them."""
