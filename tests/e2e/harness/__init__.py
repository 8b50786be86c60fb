"""Real workers, web servers and apps, each test's in a folder of its own."""
