"""Simulated hosts on which the real switch, supervisor and watchdog run, in virtual time and in one thread.

`world` has the clock and the processes, `engines` the scripted engines, `host` the machine behind the Launcher
interface, and `fleet` what a controller and an operator do, with the rules that must hold afterwards.
"""
