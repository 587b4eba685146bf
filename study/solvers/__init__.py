"""Answers that need no training: exact solutions, population risk, evidence."""
