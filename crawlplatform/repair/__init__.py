"""Works out new selectors from a site's pages before and after its markup changed."""
