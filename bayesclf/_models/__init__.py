"""What is modelled. A model binds data into a problem, and a posterior into a predictor."""
