"""The `omnispool` command and the local stack."""
