"""Groups of traces that behave alike, found without outcomes and named in plain words."""
