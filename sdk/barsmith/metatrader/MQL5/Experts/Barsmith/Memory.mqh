// What must survive a restart, in one file per account, symbol and magic number.
// The file stays open and unshared, so a second copy of the strategy on this computer cannot start.

#define MEMORY_FORMAT 1

#define STAGE_IDLE 0
#define STAGE_DECIDING 1
#define STAGE_TRADING 2

struct SideGoal {
    double lots;
    double to_open;  // cleared before an order is sent, and restored only if it surely was not filled
    double take;
    double stop;
};

struct Memory {
    long format;
    long bar;
    long stage;
    long deadline;  // nothing opens after it
    long day;
    double day_equity;
    long stopped;  // by the daily loss limit
    SideGoal goals[2];
    long awaited_side;  // after an order, no other is sent until this side holds these lots or this time passes
    double awaited_lots;
    long awaited_until;
};

Memory memory;
int memory_file = INVALID_HANDLE;

// FNV-1a: names of servers and symbols may hold characters that a file's name cannot.
long NameHash(const string text) {
    uint hash = 0x811C9DC5;
    for (int i = 0; i < StringLen(text); i++)
        hash = (hash ^ StringGetCharacter(text, i)) * 0x01000193;
    return (long)hash;
}

bool Recall(const long magic) {
    if (Testing() || memory_file != INVALID_HANDLE)
        return true;
    string name = "Barsmith\\" + IntegerToString(AccountInfoInteger(ACCOUNT_LOGIN)) + "-" + IntegerToString(magic) +
                  "-" + IntegerToString(NameHash(AccountInfoString(ACCOUNT_SERVER) + "/" + _Symbol)) + ".bin";
    memory_file = FileOpen(name, FILE_READ | FILE_WRITE | FILE_BIN | FILE_COMMON);
    if (memory_file == INVALID_HANDLE)
        return false;
    if (FileReadStruct(memory_file, memory) != sizeof(Memory) || memory.format != MEMORY_FORMAT)
        ZeroMemory(memory);
    FileFlush(memory_file);  // required between reading and writing
    return true;
}

bool Remember() {
    if (Testing())
        return true;
    memory.format = MEMORY_FORMAT;
    bool written = FileSeek(memory_file, 0, SEEK_SET) && FileWriteStruct(memory_file, memory) == sizeof(Memory);
    FileFlush(memory_file);
    return written;
}

// MQL5 keeps global variables when the inputs, chart or account change.
void Forget() {
    if (memory_file != INVALID_HANDLE)
        FileClose(memory_file);
    memory_file = INVALID_HANDLE;
    ZeroMemory(memory);
}
