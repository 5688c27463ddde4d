"""What a dataset's rows must look like, and how one row is judged. Nothing here touches a database."""
