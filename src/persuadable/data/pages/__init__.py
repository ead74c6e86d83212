"""Reading help pages, and finding the policies that they state."""
