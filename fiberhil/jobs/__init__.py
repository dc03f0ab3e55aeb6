"""One module for each public function: names, paths and records in, results out."""
