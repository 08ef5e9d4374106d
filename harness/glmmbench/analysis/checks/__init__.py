"""Does a fitted model describe its data?"""
