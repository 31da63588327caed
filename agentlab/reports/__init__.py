"""Reports: notebooks run by Papermill, and the HTML that they show."""
