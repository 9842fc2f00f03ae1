"""Test data builders, fakes and checks that several test directories share."""
