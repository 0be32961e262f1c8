"""What leaves a run: tables, the JSON document, the report, networks and predictions."""
