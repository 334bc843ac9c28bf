// The EA's messages: on the chart, and once in the Experts log.

string activity = "";
string problem = "";
string logged_problem = "";

void Report(const string text) {
    if (text != activity)
        Print(text);
    activity = text;
}

// Returns false, so that a step can fail and say why in one line.
bool Trouble(const string text) {
    if (text != logged_problem)
        Print(text);
    logged_problem = text;
    problem = text;
    return false;
}

// For what the user must see.
void Announce(const string text) {
    if (Testing())
        Print(text);
    else
        Alert("Barsmith: " + text);
}

string Lots(const double lots) {
    return StringFormat("%g", NormalizeDouble(lots, 8));
}

void Show(const string heading) {
    logged_problem = problem;
    Comment(heading + "\n" + activity + "\n" + problem);
}
