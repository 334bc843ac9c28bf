// Asking a Barsmith server for a decision. Field numbers are those of barsmith.proto.
#ifndef BARSMITH_CLIENT
#define BARSMITH_CLIENT

#include <Barsmith/Grpc.mqh>
#include <Barsmith/Signature.mqh>

struct BarsmithModel {
    int bars;  // the closed bars that a request needs
    int halt;
};

bool BarsmithGarbled(string &error) {
    error = "The server's answer is not one that this program understands.";
    return false;
}

// `model` is NAME@live, NAME@ALIAS or NAME@3.
bool BarsmithDescribe(const GrpcServer &server, const string model, BarsmithModel &info, string &error) {
    uchar request[];
    uchar reply[];
    PbPutText(request, 1, model);
    if (GrpcCall(server, "/barsmith.v1.Decisions/ListModels", request, reply, error) != GRPC_OK)
        return false;
    ZeroMemory(info);
    PbField field;
    int at = 0;
    if (!PbNext(reply, at, ArraySize(reply), field) || field.number != 1)
        return BarsmithGarbled(error);
    int end = field.start + field.size;
    at = field.start;
    while (at < end) {
        if (!PbNext(reply, at, end, field))
            return BarsmithGarbled(error);
        if (field.number == 7)
            info.bars = (int)field.value;
        if (field.number == 9)
            info.halt = (int)field.value;
    }
    return (info.bars > 0 && info.bars <= 100000) || BarsmithGarbled(error);
}

bool BarsmithReadDecision(const uchar &reply[], BarsmithDecision &decision) {
    double orders[];
    double support[];
    double declined[];
    string name = "";
    long number = 0;
    decision.id = "";
    decision.hold = false;
    decision.halt = HALT_NONE;
    decision.blocked = "";
    PbField field;
    int at = 0;
    while (at < ArraySize(reply)) {
        if (!PbNext(reply, at, ArraySize(reply), field))
            return false;
        switch (field.number) {
            case 1: name = PbGetText(reply, field); break;
            case 2: number = (long)field.value; break;
            case 3: PbGetDoubles(reply, field, orders); break;
            case 4: PbGetDoubles(reply, field, support); break;
            case 5: decision.hold = field.value != 0; break;
            case 6: decision.halt = (int)field.value; break;
            case 7: PbGetDoubles(reply, field, declined); break;
            case 10: decision.id = PbGetText(reply, field); break;
            case 13: decision.blocked = PbGetText(reply, field); break;
        }
    }
    decision.model = name + "@" + IntegerToString(number);
    decision.declined_lots = ArraySize(declined) == 1 ? declined[0] : 0.0;
    return BarsmithTakeOutputs(orders, support, decision);
}

// `clock` is the broker's, such as "NY+7". `label` names the account in the server's journal.
bool BarsmithDecide(const GrpcServer &server, const string model, const string clock, const string label,
                    const BarsmithInputs &inputs, BarsmithDecision &decision, string &error) {
    uchar request[];
    uchar reply[];
    PbPutText(request, 1, model);
    PbPutText(request, 2, inputs.symbol);
    PbPutText(request, 3, inputs.timeframe);
    PbPutText(request, 4, clock);
    PbPutDoubles(request, 5, inputs.bars);
    PbPutLongs(request, 6, inputs.times);
    PbPutDoubles(request, 7, inputs.account);
    PbPutDoubles(request, 8, inputs.limits);
    PbPutNumber(request, 9, inputs.opening_time);
    PbPutText(request, 10, label);
    PbPutNumber(request, 14, BarsmithNow());
    if (GrpcCall(server, "/barsmith.v1.Decisions/Decide", request, reply, error) != GRPC_OK)
        return false;
    return BarsmithReadDecision(reply, decision) || BarsmithGarbled(error);
}

#endif
