"""The reports for people. Arguments and results are in the findings only if the user asked for them."""
