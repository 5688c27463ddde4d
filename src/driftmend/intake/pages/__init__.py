"""Pages: the owner's HTML, read, checked and prepared for serving."""
