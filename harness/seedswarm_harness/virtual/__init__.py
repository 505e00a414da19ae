"""The real coordinator and node logic, in virtual time. One seed repeats a simulation exactly."""
