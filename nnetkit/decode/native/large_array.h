// An array of zeros for a table that is read at random. It asks for huge pages, which spare the
// CPU most of its address translations.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <new>

template <class Item> class LargeArray {
  public:
    explicit LargeArray(size_t count) : bytes_((count + 1) * sizeof(Item)) {
        void *memory = mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
        if (memory == MAP_FAILED) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
        madvise(memory, bytes_, MADV_HUGEPAGE);
#endif
        items_ = static_cast<Item *>(memory);
    }
    LargeArray(const LargeArray &) = delete;
    ~LargeArray() { munmap(items_, bytes_); }

    Item &operator[](size_t index) const { return items_[index]; }

  private:
    size_t bytes_;
    Item *items_;
};
