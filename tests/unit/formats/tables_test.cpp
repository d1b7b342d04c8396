// Text tables as instruments and spreadsheets save them.
#include <boost/algorithm/string/replace.hpp>
#include <cmath>

#include "core/error.hpp"
#include "core/text.hpp"
#include "formats/cells.hpp"
#include "formats/input.hpp"
#include "support/catch.hpp"
#include "support/scratch_folder.hpp"

using namespace flowrun;
using formats::InputSpec;

namespace {

/// "float64[2]: 1.5 -2.25", and then any warnings; or the error.
std::string table_read(const std::string& text, InputSpec spec = {}) {
  const ScratchFolder folder;
  folder.write("t.csv", text);
  spec.folder = folder.path();
  spec.path = "t.csv";
  try {
    const formats::Input input = formats::open_input(spec);
    const HostArray array(input.source->type());
    input.source->read(whole_slab(array.shape()), array);
    std::string seen = to_text(array.type()) + ":";
    for (std::int64_t k = 0; k < array.type().count(); ++k) seen += " " + to_text(array.at(k));
    return input.warnings.empty() ? seen : seen + " warning " + joined(input.warnings);
  } catch (const Error& error) {
    CHECK(error.status() == Status::invalid);
    return "error " + error.describe();
  }
}

InputSpec named_signal() { return {.column = "signal"}; }

}  // namespace

TEST_CASE("a named column reads the same however the table was saved") {
  for (const char* text : {
           "t,signal\n0,1.5\n1,-2.25\n",
           "\xef\xbb\xbfsignal,t\r\n1.5,0\r\n\r\n-2.25,1\r\n,\r\n",
           "t,signal\r0,1.5\r1,-2.25",
           "t,signal\r\r\n0,1.5\r\r\n1,-2.25\r\r\n",
           "t;signal\n0;1,5\n1;-2,25\n",
           "sep=;\nt;signal\n0;1.5\n1;-2.25\n",
           "t|signal\n0|1.5\n1|-2.25\n",
           "t\tsignal\n0\t1,5\n1\t-2,25\n",
           "  t   signal\n  0      1.5\n  1    -2.25  \n",
           "t signal\n0,5 1,5\n1,5 -2,25\n",
           "time (s)   signal\n0 1.5\n1 -2.25\n",
           "# t signal\n0 1.5\n# halfway\n1 -2.25\n",
           "# t,signal\n0 1.5\n1 -2.25\n",
           "# the signal of \"run 7\nt, SIGNAL \n0,\t+1.5\n1, -225D-2\n",
           "Run 7, bench B, Tuesday\n\nT\t Signal \n0\t1.5\n1\t-2.25E+00",
           "Run 7\nGain 3\nExposure 10\nt,signal\n0,1.5\n1,-2.25\n",
           "Gain,3\nExposure,10\nname,signal\na,1.5\nb,-2.25\n",
           "\"note\",\"signal\"\n\"a, \"\"b\"\"\nc\",\"1.5\"\n5\" disk,-2.25\n",
           "t,signal\n0,\"1,5\"\n1,\"-2,25\"\n",
           "t,signal,\n0,1.5,\n1,\u22122.25,\n",
           "t,signal,note\n0,1.5,first\n1,-2.25\n",
           "t,signal\n#N/A,1.5\n#DIV/0!,-2.25\n",
           "time,signal\n2024-01-31 12:00,1.5\n2024-01-31 12:01,-2.25\n",
           "Signal,signal\n0,1.5\n1,-2.25\n",
           "signal\n1.5\n-2.25\n\n",
           "signal\n1,5\n-2,25\n",
           "t,signal\n0,\uff11\uff0e\uff15\n1,\uff0d2.25\n",
           "signal\r\r\n1.5\r\r\n-2.25\r\r\n",
           "Signal\nGain,3\n\nt,signal\n0,1.5\n1,-2.25\n",
           "id,signal\n#1,1.5\n# a note, 3 words\n#2b,-2.25\n",
           "#,signal\n1,1.5\n2,-2.25\n",
           "id signal\n#1 1.5\n#2 -2.25\n",
           "\"signal\"\t\"t\"\n\"1\"\t1.5\t0\n\"2\"\t-2.25\t1\n",
           "\"signal\" \"note\"\n\"1\" 1.5 \"a b\"\n\"2\" -2.25 \"c\"\n",
           "\"signal\"\n\"1\" 1.5\n\"2\" -2.25\n",
           "t\tsignal\ngene\t0\t1.5\nother\t1\t-2.25\n",
           "t signal\n1 0 1.5\n2 1 -2.25\n",
           "t,signal\n0,1.5\n1,-2.25\nEND,\n",
           "t,signal\n0,1.5\n1,-2.25\n\nSaved by Anna at 12:30\n\x1a",
           "t signal\n0 1.5\n1 -2.25\nEnd of run 7\n",
           "id,signal\na,1.5\nb,-2.25\n[End]\n",
           "signal\n1.5\n-2.25\n\nEND\n",
           "```csv\nt,signal\n0,1.5\n1,-2.25\n```\n",
           "id,signal\nTotal protein,1.5\nMax,-2.25\n",
           "id,signal\nmean,1.5\nsd,-2.25\n",
           "a,b,c\n1,2,3\n4,5,6\n\nt,signal\n0,1.5\n1,-2.25\n",
           "t;signal\n0;1.500E+00\n1;-2.250E+00\n",
       }) {
    CAPTURE(text);
    CHECK(table_read(text, named_signal()) == "float64[2]: 1.5 -2.25");
  }
}

TEST_CASE("without a column, the whole table is read") {
  CHECK(table_read("a,b\n1,2\n3,4\n") == "float64[2, 2]: 1.0 2.0 3.0 4.0");
  CHECK(table_read("1;2,5;\n3;4;\n") == "float64[2, 2]: 1.0 2.5 3.0 4.0");
  CHECK(table_read("1,2,3\n") == "float64[1, 3]: 1.0 2.0 3.0");
  CHECK(table_read("Run 7 on Tuesday\n1 2\n3 4\n") == "float64[2, 2]: 1.0 2.0 3.0 4.0");
  CHECK(table_read("x\n1\nnan\n-inf\n") == "float64[3]: 1.0 nan -inf");
  CHECK(table_read("0,1,2\n3,4,5\n6,7,8\n") ==
        "float64[3, 3]: 0.0 1.0 2.0 3.0 4.0 5.0 6.0 7.0 8.0");
  CHECK(table_read("0 10\n0.5 9.5\n1.5 8.25\n") == "float64[3, 2]: 0.0 10.0 0.5 9.5 1.5 8.25");
  CHECK(table_read("Gain,3\nExposure,10\nt,v\n0,1.5\n") == "float64[1, 2]: 0.0 1.5");
  CHECK(table_read("\"a\"\t\"b\"\n\"1\"\t0.5\t7\n") == "float64[1, 2]: 0.5 7.0");
  CHECK(table_read("Spectrum\n1 0.5\n2 0.75\n") == "float64[2, 2]: 1.0 0.5 2.0 0.75");
  CHECK(table_read("Run 7\n\n1\n2\n") == "float64[2]: 1.0 2.0");
  CHECK(table_read("1,5\n2\n3,25\n") == "float64[3]: 1.5 2.0 3.25");
  CHECK(table_read("1,5\n2,25\n", {.column = 1}) == "float64[2]: 5.0 25.0");
  CHECK(table_read("id,400,450\na,0.5,1\n", {.column = "450"}) == "float64[1]: 1.0");
  CHECK(table_read("Run 7\n\n1 2\n3 4\n") == "float64[2, 2]: 1.0 2.0 3.0 4.0");
  CHECK(table_read("# a,b\n1,2\n3,4\n") == "float64[2, 2]: 1.0 2.0 3.0 4.0");
  CHECK(table_read("Instrument XY\nGain 3\n\n1 5\n2 6\n", {.column = 1}) == "float64[2]: 5.0 6.0");
  CHECK(table_read("[Data]\nt\n1\n2\n") == "float64[2]: 1.0 2.0");
  CHECK(table_read("Run 7\n\nA1 4 5\nA2 4 6\n", {.column = 2}) == "float64[2]: 5.0 6.0");
  CHECK(table_read("7") == "float64[1]: 7.0");
  CHECK(table_read("a,1\nb,2\n", {.column = 1}) == "float64[2]: 1.0 2.0");
  CHECK(table_read("1,2,3\n4,5,6\n", {.column = -1}) == "float64[2]: 3.0 6.0");
  CHECK(table_read("1,2,3\n4,5,6\n", {.column = "1"}) == "float64[2]: 2.0 5.0");
}

TEST_CASE("grouped digits with one meaning need no key") {
  for (const char* text : {
           "id,signal\na,\"1,250.5\"\nb,\"2,000\"\n",
           "id;signal\na;1.250,5\nb;2.000\n",
           "id;signal\na;1 250,5\nb;2 000\n",
           "id\tsignal\na\t1\u00a0250,5\nb\t2\u202f000\n",
           "id;signal\na;1'250.5\nb;2'000\n",
           "signal\n1,250.5\n2,000\n",
           "signal\n1.250,5\n2000\n",
       }) {
    CAPTURE(text);
    CHECK(table_read(text, named_signal()) == "float64[2]: 1250.5 2000.0");
  }
  CHECK(table_read("0;2.000\n1;1.234.567\n", {.column = 1}) == "float64[2]: 2000.0 1234567.0");
  CHECK(table_read("0;1,234\n", {.column = 1}) == "float64[1]: 1.234");
  CHECK(table_read("0.5;1.234\n", {.column = 1}) == "float64[1]: 1.234");
}

TEST_CASE("the keys of a table") {
  CHECK(table_read("t,signal\ns,V\n0,1.5\n", {.column = "signal", .skip = 2}) == "float64[1]: 1.5");
  CHECK(table_read("a,b\n1,2\n", {.skip = 1}) == "float64[1, 2]: 1.0 2.0");
  CHECK(table_read("1\n2\noops\n", {.rows = 2}) == "float64[2]: 1.0 2.0");
  CHECK_THAT(table_read("1\n2\n", {.rows = 3}), mentions("has 2 rows"));
  CHECK(table_read("a,b\n1,2\n,\n3,4\n\n", {.blank = "nan"}) ==
        "float64[3, 2]: 1.0 2.0 nan nan 3.0 4.0");
  CHECK(table_read("1\n2\n\n", {.blank = "nan", .dtype = DType::int8}) == "int8[2]: 1 2");
  CHECK_THAT(table_read("1\n\n2\n", {.blank = "nan", .dtype = DType::int8}), mentions("no NaN"));
  CHECK_THAT(table_read("1\n", {.blank = "drop"}), mentions("skip or nan"));
  CHECK(table_read("v\n<LOD\n-999.0\nNA\n1\n", {.missing = {{"<lod", "-999"}}}) ==
        "float64[4]: nan nan nan 1.0");
  CHECK(table_read("\xb5V\n1\n", {.column = "\u00b5V", .encoding = "latin1"}) == "float64[1]: 1.0");
  CHECK_THAT(table_read("1\n", {.encoding = "klingon"}), mentions("no encoding 'klingon'"));
  CHECK_THAT(table_read("1\n2\n\x81\n", {.encoding = "windows-1252"}),
             mentions("t.csv:3: this line is not"));
}

TEST_CASE("a bad row is an error at its line, wherever it stands") {
  for (const auto& [text, fault] : std::vector<std::pair<const char*, const char*>>{
           {"t,signal\n0,oops\n1,2\n2,3\n", "t.csv:2: 'oops'"},
           {"t,signal\n0,1\n\n1,oops\n2,3\n", "t.csv:4: 'oops'"},
           {"t,signal\n0,1\n1,2 V", "t.csv:3: '2 V'"},
           {"signal\nnone\n1\n2\n", "t.csv:2: 'none'"},
           {"signal\n1\n2\noops\n", "t.csv:4: 'oops'"},
           {"signal\n1\n2\n****\n", "t.csv:4: '****'"},
           {"t,signal\n0,1\n1,2\nERR,ERR\n", "t.csv:4: 'ERR"},
           {"t,signal\n0,1\nEND\n1,2\n", "t.csv:3: 'END'"},
           {"t;signal\n0;1.5\n1;2,5\n", "t.csv:3: '2,5'"},
           {"t,signal\n0,1\n1,2 # \xb5V\n", "t.csv:3: this line is not UTF-8"},
           {"signal\n1\n#DIV/0!\n2\n", "t.csv:3: '#DIV/0!'"},
           {"t,signal\n0,1e999\n", "t.csv:2: '1e999'"},
           {"t,signal,u\n0,1,2\n1,2,3\n2,3", "t.csv:4: '2,3' has 2 cells"},
           {"t,signal\n0,1,5\n1,2,25\n", "t.csv:2: '0,1,5' has"},
           {"t,signal\n0,1\n1,\"2\n3,4\n", "t.csv:3: a quote"},
           {"t,signal\n0,9007199254740993\n", "dtype: int64"},
           {"t,signal\n", "no rows"},
           {"", "empty"},
           {"\xff\xfe", "encoding: utf-16"},
       }) {
    CAPTURE(text);
    CHECK_THAT(table_read(text, named_signal()), mentions("error ") && mentions(fault));
    CHECK_THAT(table_read(text), mentions("error ") && mentions(fault));
  }
  CHECK_THAT(table_read("id,signal\na,1\nb", named_signal()), mentions("t.csv:3: 'b' has 1 cell"));
  CHECK_THAT(table_read("t,signl\n0,1\n", named_signal()), mentions("did you mean 'signl'"));
  CHECK_THAT(table_read("signal,signal\n0,1\n", named_signal()), mentions("2 columns called"));
  CHECK_THAT(table_read("a,b\n0,1\n", {.column = 2}), mentions("no column 2"));
  CHECK_THAT(table_read("a,b\nx,1\n"), mentions("`column`"));
}

TEST_CASE("what a table leaves out or changes gives a warning") {
  CHECK_THAT(table_read("t,signal\n0,\n1,2\n", named_signal()),
             mentions("[2]: nan 2.0 warning") && mentions("t.csv:2: an empty cell"));
  CHECK_THAT(table_read("signal\n1\n\"\"\n2\n"), mentions("[3]: 1.0 nan 2.0 warning"));
  CHECK_THAT(table_read("signal\nNA\nN/A\n#N/A\nnull\nOVRFLW\n1\n"),
             mentions("[6]: nan nan nan nan nan 1.0 warning") &&
                 mentions("t.csv:2: 'NA' is read as NaN (5 in all)"));
  CHECK_THAT(table_read("t,signal\n0,1\n#1,2\n2,3\n", named_signal()),
             mentions("[2]: 1.0 3.0 warning") && mentions("t.csv:3: a row that starts with #"));
  CHECK_THAT(table_read("id,signal\na,1\n#Total,1\n", named_signal()),
             mentions("[1]: 1.0 warning"));
  CHECK_THAT(table_read("t,signal\ns,V\n0,1.5\n", named_signal()),
             mentions("[1]: 1.5 warning") && mentions("`skip: 2`"));
  CHECK_THAT(table_read("-1.5\n", {.dtype = DType::int8}), mentions("int8[1]: -1 warning"));
}

TEST_CASE("a dtype keeps every digit, or refuses") {
  CHECK(
      table_read("9007199254740993\n-9223372036854775808\n12.0\n1e3\n", {.dtype = DType::int64}) ==
      "int64[4]: 9007199254740993 -9223372036854775808 12 1000");
  CHECK(table_read("18446744073709551615\n", {.dtype = DType::uint64}) ==
        "uint64[1]: 18446744073709551615");
  CHECK(table_read("9007199254740994\n") == "float64[1]: 9007199254740994.0");
  CHECK(table_read("9007199254740993\n", {.dtype = DType::float64}) ==
        "float64[1]: 9007199254740992.0");
  CHECK(table_read("TRUE\nfalse\n", {.dtype = DType::boolean}) == "bool[2]: True False");
  CHECK_THAT(table_read("256\n", {.dtype = DType::uint8}), mentions("does not fit uint8"));
  CHECK_THAT(table_read("nan\n", {.dtype = DType::int32}), mentions("does not fit int32"));
  CHECK_THAT(table_read("1;\n2;3\n", {.dtype = DType::int32}), mentions("int32 has no NaN"));
}

TEST_CASE("a long table is the same across its blocks") {
  constexpr int rows = 60'000;
  std::string text = "note;signal\r\n";
  for (int row = 0; row < rows; ++row) text += fmt::format("\"a\r\n7;8\r\n\";{}\r\n", row);
  CHECK_THAT(table_read(text + "b;oops\r\n", named_signal()),
             mentions(fmt::format("t.csv:{}: 'oops'", 3 * rows + 2)));
  std::string expected = fmt::format("float64[{}]:", rows + 1);
  for (int row = 0; row < rows; ++row) expected += fmt::format(" {}.0", row);
  // The first decimal comma comes long after the rows that were sampled.
  CHECK((table_read(text + "b;0,5\r\n", named_signal()) == expected + " 0.5"));
  CHECK((table_read(text + "END\r\n", named_signal()) ==
         boost::replace_first_copy(expected, "60001", "60000")));
  CHECK_THAT(table_read(text + "b;1.234\r\n", named_signal()), mentions("decimal: ','"));
  CHECK_THAT(table_read(text + "Mean;1\r\n", named_signal()), mentions("rows: 60000"));
  CHECK_THAT(table_read(text + "\xb5;1\r\n", named_signal()),
             mentions(fmt::format("t.csv:{}: this line is not", 3 * rows + 2)));
  const std::string first = table_read(text + "b;oops\r\n", {.column = "signal", .rows = 50'000});
  CHECK((first.starts_with("float64[50000]: 0.0") && first.ends_with(" 49999.0")));
}

TEST_CASE("written text cannot become a formula") {
  CHECK(formats::text_cell("frame 1") == "frame 1");
  CHECK(formats::text_cell("-1.5") == "-1.5");
  CHECK(formats::text_cell("=1+1") == "'=1+1");
  CHECK(formats::text_cell("-1+1") == "'-1+1");
  CHECK(formats::text_cell("@x") == "'@x");
  CHECK(formats::text_cell("\t=1") == "\"'\t=1\"");
  CHECK(formats::text_cell("a;=1") == "\"a;=1\"");
  CHECK(formats::text_cell("say \"a,b\"") == "\"say \"\"a,b\"\"\"");
  CHECK(formats::number_cell(true) == "1");
  CHECK(formats::number_cell(-std::nan("")) == "nan");
  CHECK(formats::number_cell(0.1) == "0.1");
}
