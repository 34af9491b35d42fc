"""One module a page: it reads what the page shows, and names its template."""
