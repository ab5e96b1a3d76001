"""`omnispool up`: the whole service, privately, from one data folder."""
