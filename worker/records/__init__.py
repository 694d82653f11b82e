"""The rows in SQL, which are the truth about every dataset and job."""
