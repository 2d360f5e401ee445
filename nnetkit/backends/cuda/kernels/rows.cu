// Moving and adding rows or columns by index.

KERNEL gather(Matrix out, Matrix source, int axis, const int *index, float alpha, int accumulate,
              int height, int cols) {
  EACH_ROW(i, height) EACH_COL(j, cols) {
    const int k = index[axis ? j : i];
    const float value = k < 0 ? 0.0f : axis ? source.row(i)[k] : source.row(k)[j];
    out.put(i, j, alpha * value, accumulate);
  }
}

// Group g is the rows or columns members[ranges[2g]] up to members[ranges[2g + 1]] of the source,
// and its sum goes to targets[g]. An absent list counts up from 0.
KERNEL sum_groups(Matrix out, Matrix source, int axis, const int *targets, const int *ranges,
                  const int *members, float alpha, int accumulate, int height, int cols) {
  EACH_ROW(i, height) EACH_COL(j, cols) {
    const int group = axis ? j : i, target = targets ? targets[group] : group;
    double sum = 0;
    for (int m = ranges[2 * group]; m < ranges[2 * group + 1]; m++) {
      const int k = members ? members[m] : m;
      sum += axis ? source.row(i)[k] : source.row(k)[j];
    }
    out.put(axis ? i : target, axis ? target : j, alpha * (float)sum, accumulate);
  }
}

INLINE int row_named(float id, int count) { return id >= 0.0f && id < count ? (int)id : -1; }

KERNEL lookup(Matrix out, Matrix table, Matrix ids, int table_height, int height, int cols) {
  EACH_ROW(i, height) {
    const int k = row_named(*ids.row(i), table_height);
    EACH_COL(j, cols) out.row(i)[j] = k < 0 ? 0.0f : table.row(k)[j];
  }
}

// Each lane owns the table's rows that leave it as the remainder, so no two threads meet.
KERNEL lookup_backward(Matrix table, Matrix source, Matrix ids, int table_height, int height,
                       int lanes, int cols) {
  EACH_ROW(lane, lanes) for (int i = 0; i < height; i++) {
    const int k = row_named(*ids.row(i), table_height);
    if (k >= 0 && k % lanes == lane) EACH_COL(j, cols) table.row(k)[j] += source.row(i)[j];
  }
}
