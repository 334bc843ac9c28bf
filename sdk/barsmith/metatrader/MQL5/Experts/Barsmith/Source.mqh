// Where decisions come from: the server, or the model compiled into this EA.

#define DESCRIBE_SECONDS 60

GrpcServer barsmith_server;
BarsmithModel served;  // `bars` is 0 while the server has to be asked again
long described_at = 0;
long native_model = INVALID_HANDLE;

bool Native() {
    return RunInTerminal || Testing();
}

bool StartSource(string &error) {
    barsmith_server.host = Host;
    barsmith_server.port = Port;
    barsmith_server.token = Token;
    barsmith_server.timeout_ms = TimeoutMs;
    StringTrimLeft(barsmith_server.token);
    StringTrimRight(barsmith_server.token);
    ZeroMemory(served);
    if (Native()) {
        native_model = BarsmithLoad(ModelFile, MODEL_WINDOW, MODEL_EXTRAS, error);
        return native_model != INVALID_HANDLE;
    }
    error = "Calls to " + Host + " would cross the network unencrypted. Use a tunnel to 127.0.0.1.";
    return Host == "127.0.0.1" || Host == "localhost" || HostIsOnVpn;
}

void StopSource() {
    if (native_model != INVALID_HANDLE)
        OnnxRelease(native_model);
    native_model = INVALID_HANDLE;
}

bool NoDecision(const string error) {
    served.bars = 0;
    return Trouble("No decision; positions keep their stops. " + error);
}

// Asked every minute, so that a halt does not wait for the next bar and a promotion may change the window.
bool Describe() {
    if (Native() || (served.bars > 0 && Now() < described_at + DESCRIBE_SECONDS))
        return true;
    string error = "";
    if (!BarsmithDescribe(barsmith_server, Model, served, error))
        return NoDecision(error);
    described_at = Now();
    Obey(served.halt);
    return true;
}

bool Consult(BarsmithDecision &decision) {
    BarsmithInputs inputs;
    string error = "";
    if (!BarsmithReadInputs(_Symbol, MODEL_PERIOD, Native() ? MODEL_WINDOW : served.bars, Magic, MostLots(), inputs, error))
        return Trouble(error);
    if (inputs.opening_time != memory.bar)
        return false;
    if (Native()) {
        for (int i = 0; i < ArraySize(inputs.times); i++)
            inputs.times[i] = Shifted(TO_MODEL_CLOCK, inputs.times[i]);
        inputs.opening_time = Shifted(TO_MODEL_CLOCK, inputs.opening_time);
        decision.model = MODEL_VERSION;
        return BarsmithRun(native_model, MODEL_EXTRAS, inputs, decision, error, MODEL_ATR_PERIOD) || NoDecision(error);
    }
    if (_Symbol == BrokerSymbol)
        inputs.symbol = MODEL_SYMBOL;
    string label = StringLen(AccountLabel) > 0 ? AccountLabel : IntegerToString(AccountInfoInteger(ACCOUNT_LOGIN));
    return BarsmithDecide(barsmith_server, Model, BROKER_CLOCK, label, inputs, decision, error) || NoDecision(error);
}
