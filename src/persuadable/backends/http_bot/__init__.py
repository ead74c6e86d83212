"""Any bot behind a web address: the user describes its request, and where the reply is in its response."""
