"""The local stack of `omnispool up`: the service and its servers, run from one data folder."""
