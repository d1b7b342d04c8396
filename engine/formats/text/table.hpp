// Tables: CSV, TSV and columns between spaces, and what a workbook shares with them.
#pragma once

#include "formats/format.hpp"
#include "formats/text/records.hpp"

namespace flowrun::formats {

/// Checks every row, on all cores.
std::unique_ptr<Reader> open_table(TableText text, const InputSpec& spec);

/// Reads all columns, on all cores. Long ones go to temporary files.
TableColumns read_columns(const TableText& text, const InputSpec& spec);

/// Why the parts cannot be the columns of one table, with the remedy; empty where they can.
std::string table_objection(const Parts& parts);

/// Writes one array as rows of numbers, or a mapping as named columns. A format spells the cells.
class TableWriter : public Writer {
 public:
  void write(std::size_t first_array, std::int64_t first_row,
             std::span<const HostArray> rows) final;
  void finish() override;

 protected:
  /// Counted from 0, with the header.
  struct Place {
    std::int64_t row = 0;
    std::int64_t column = 0;
  };

  explicit TableWriter(const Parts& parts) : parts_(parts) {}
  /// For the format's constructor to call.
  void write_header();

  // Several threads spell rows at once, each into its own `rows`. These are then put in order.
  virtual void append_text(Place place, const std::string& text, std::string& rows) const = 0;
  virtual void append_number(Place place, const Number& number, DType dtype,
                             std::string& rows) const = 0;
  virtual void append_date(Place place, double seconds, std::string& rows) const = 0;
  virtual void end_row(std::string& rows) const = 0;
  virtual void put(std::string_view rows) = 0;

 private:
  [[nodiscard]] std::int64_t rows_of_text() const;
  void write_rows(std::span<const HostArray> arrays, std::int64_t count);
  void append_row(std::span<const HostArray> arrays, std::int64_t row, std::string& text) const;

  const Parts& parts_;
  std::int64_t rows_written_ = 0;  ///< without the header
};

}  // namespace flowrun::formats
