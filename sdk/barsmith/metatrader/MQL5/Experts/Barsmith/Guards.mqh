// The guards in force. A chart keeps its inputs when the EA is installed and compiled again, so each guard is
// the tighter of its input and of what was installed.

double MostLots() {
    return BarsmithFurther(-1.0, MaxLots, DEFAULT_MAX_LOTS);
}

double MostSpread() {
    return MathMin(MaxSpread, DEFAULT_MAX_SPREAD);
}

double MostDailyLoss() {
    return MathMin(DailyLoss, DEFAULT_DAILY_LOSS);
}

double LeastSupport() {
    return MathMax(MinSupport, DEFAULT_MIN_SUPPORT);
}

int MostDelay() {
    return DeadlineSeconds < DEFAULT_DEADLINE ? DeadlineSeconds : DEFAULT_DEADLINE;
}

void NoteIfLooser(const double given, const double in_force, const string option) {
    if (given != in_force)
        Announce(StringFormat("An input is %g, but the tighter installed guard, %g, applies. ", given, in_force) +
                 "To loosen it, install again with " + option + ".");
}

void LogGuards() {
    string lots = "the broker's";
    if (MostLots() > 0)
        lots = Lots(MostLots());
    Print(StringFormat("Guards: max lots %s, max spread %g, daily loss %g%%, min support %g, deadline %d s.", lots,
                       MostSpread(), MostDailyLoss(), LeastSupport(), MostDelay()));
    NoteIfLooser(MaxLots, MostLots(), "--max-lots");
    NoteIfLooser(MaxSpread, MostSpread(), "--max-spread");
    NoteIfLooser(DailyLoss, MostDailyLoss(), "--daily-loss");
    NoteIfLooser(MinSupport, LeastSupport(), "--min-support");
    NoteIfLooser(DeadlineSeconds, MostDelay(), "--deadline");
}
