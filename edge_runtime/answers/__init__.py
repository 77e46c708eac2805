"""From a network's outputs to what is said: the differential, the triage and refusals."""
