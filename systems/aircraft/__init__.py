"""The flight model of Grant Palmer's *Physics for Game Programmers*, chapter 10, and its life on a round earth."""
