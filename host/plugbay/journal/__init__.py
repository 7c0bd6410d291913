"""The journal: every call's request and receipt, sealed, in one database per track."""
